from gliofit.cli import main

main()
