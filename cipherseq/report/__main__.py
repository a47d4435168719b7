from cipherseq.cli.exits import clean_exit
from cipherseq.report import main

with clean_exit():
    main()
