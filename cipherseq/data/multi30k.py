"""Multi30k English to French (Elliott et al., 2016 and 2017), tested on test_2016_flickr."""

from pathlib import Path

from cipherseq.data.corpus import Corpus
from cipherseq.data.files import files
from cipherseq.data.store import cache_folder, download
from cipherseq.errors import require

URL = "https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/"
SHA256 = {
    "train.en": "d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f",
    "train.fr": "622e75069e9f4c577425c4f277116ce66e63a2401c0a2312d90073cb12379a3c",
    "val.en": "14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28",
    "val.fr": "ca3106f1a72390591d25f6c45cb4cd39dec4cd3f123e099748a3ce5256c160e9",
    "test_2016_flickr.en": "611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9",
    "test_2016_flickr.fr": "6d326e188d259fb1d04ac19eae3af956559b3a0b93d7635e56c90987c40c8b90",
}
ADVICE = f"To supply Multi30k yourself, pass data.path=FOLDER with {', '.join(SHA256)}, gzipped or not."


def locate(name: str, path: str | None, url: str) -> str:
    folder = Path(path).expanduser() if path else cache_folder() / "multi30k"
    for candidate in (folder / f"{name}.gz", folder / name):
        if candidate.is_file():
            return str(candidate)
    require(not path, f"{folder} has no {name}.gz. {ADVICE}")
    return str(download(f"{url.rstrip('/')}/{name}.gz", SHA256[name], folder / f"{name}.gz", ADVICE))


def multi30k(path: str | None = None, url: str = URL) -> Corpus:
    source, target, validation_source, validation_target, test_source, test_target = (
        locate(name, path, url) for name in SHA256
    )
    return files(
        source,
        target,
        validation_source,
        validation_target,
        test_source,
        test_target,
        source_format="text",
        name="multi30k",
    )
