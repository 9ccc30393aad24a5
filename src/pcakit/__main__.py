from pcakit._cli import main

main()
