_target_: cipherseq.data.multi30k.multi30k
path: null  # a folder with the six files; null uses our cache, and downloads into it
url: https://raw.githubusercontent.com/multi30k/dataset/master/data/task1/raw/
