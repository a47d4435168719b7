"""The repeating-key XOR cipher."""

from cipherseq.errors import require


def xor(line: bytes, key: bytes) -> bytes:
    """Encipher or decipher one line. The key restarts on every line."""
    require(key, "The key is empty. Set data.key to at least one character.")
    stream = (key * (len(line) // len(key) + 1))[: len(line)]
    return (int.from_bytes(line) ^ int.from_bytes(stream)).to_bytes(len(line))


def key_between(cipher: bytes, plain: bytes) -> bytes:
    """The shortest key that turns one into the other, as far as both go."""
    stream = bytes(a ^ b for a, b in zip(cipher, plain, strict=False))
    return stream[: next((n for n in range(1, len(stream)) if stream.startswith(stream[n:])), len(stream))]


def to_bits(line: bytes) -> str:
    """Eight characters a byte, most significant bit first."""
    return "".join(f"{byte:08b}" for byte in line)
