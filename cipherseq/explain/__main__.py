from cipherseq.cli.exits import clean_exit
from cipherseq.explain import main

with clean_exit():
    main()
