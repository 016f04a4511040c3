#!/usr/bin/env bash
# Run the tests in the project's virtual environment. Arguments are passed to pytest.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "$0")/environment.sh"

use_environment dev
cd "$G2TK_ROOT"
# Under PYTHONDONTWRITEBYTECODE, each of the thousand commands that the tests run would compile the package again.
python -m compileall -q g2tk
exec python -m pytest --numprocesses auto --maxprocesses 4 --dist loadfile "$@"
