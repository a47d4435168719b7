_target_: cipherseq.data.brown.brown
path: null             # brown.zip or a folder; null looks in NLTK's places and our cache, then downloads
url: https://raw.githubusercontent.com/nltk/nltk_data/gh-pages/packages/corpora/brown.zip
lines: 5000
# False keeps digits and punctuation, which a model of unknown keys needs for real text.
letters_only: ${if:${oc.select:recipe.keys,null},false,true}
key: ANLP2026
seed: 0                # draws and splits the lines, apart from the training seed
validation_size: null  # null is a tenth, up to 1,000 lines
test_size: null
