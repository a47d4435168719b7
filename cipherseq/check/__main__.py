from cipherseq.check import main
from cipherseq.cli.exits import clean_exit

with clean_exit():
    main()
