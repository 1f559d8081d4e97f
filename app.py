"""`python app.py` serves one user on loopback; `gunicorn app:server`, a lab with accounts."""

import sys

if __name__ == "__main__":
    from dps_core.cli import main

    sys.argv.insert(1, "serve")
    main()
elif __name__ != "__mp_main__":  # as which a job's process imports this file
    from dps_core.web.serve import hosted_server

    server = hosted_server()
