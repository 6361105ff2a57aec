from selecttta.cli import main

raise SystemExit(main())
