from cipherseq.cli.exits import clean_exit
from cipherseq.study import main

with clean_exit():
    main()
