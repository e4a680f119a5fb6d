"""python -m jobkit"""

from jobkit.cli.main import main

main()
