# shellcheck shell=bash
# Sourced by the recipes and the test script. Creates the project's virtual environment on demand.

G2TK_ROOT=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
G2TK_VENV=${G2TK_VENV:-$G2TK_ROOT/.venv}

# Print $PYTHON if it is set, or else the name of an interpreter that matches .python-version.
find_python() {
    local candidate required_version
    required_version=$(< "$G2TK_ROOT/.python-version")
    if [[ -n ${PYTHON:-} ]]; then
        echo "$PYTHON"
        return
    fi
    for candidate in "python$required_version" python3; do
        if [[ $("$candidate" --version 2> /dev/null) == "Python $required_version."* ]]; then
            echo "$candidate"
            return
        fi
    done
    echo "g2tk needs Python $required_version, the latest that onnxruntime is built for." \
        "Install it, or set PYTHON to its path." >&2
    return 1
}

# On Linux, PyPI's torch depends on gigabytes of CUDA libraries. Without a GPU, try PyTorch's CPU-only build first.
install_cpu_torch() {
    local index_url=${TORCH_INDEX-https://download.pytorch.org/whl/cpu}
    [[ -n $index_url && $(uname) == Linux && ! -e /dev/nvidiactl && ! -e /dev/dxg ]] || return 0
    "$G2TK_VENV/bin/python" -m pip install --quiet --no-deps --retries 1 --timeout 20 --index-url "$index_url" \
        'torch>=2.11,<2.17' 2> /dev/null ||
        echo "No CPU-only build of torch is available. Installing the larger default build." >&2
}

# use_environment [EXTRA]: prepend the virtual environment to PATH.
# First install this checkout with the extra EXTRA, unless that was done for the current pyproject.toml.
use_environment() {
    local extra=${1:-} python
    local stamp_path=$G2TK_VENV/installed${extra:+-$extra}
    if ! cmp -s "$G2TK_ROOT/pyproject.toml" "$stamp_path"; then
        echo "Installing g2tk into $G2TK_VENV. This takes a few minutes, once." >&2
        if [[ ! -x $G2TK_VENV/bin/pip ]]; then
            python=$(find_python) || return
            "$python" -m venv "$G2TK_VENV" || return
        fi
        "$G2TK_VENV/bin/python" -m pip show --quiet torch 2> /dev/null || install_cpu_torch
        "$G2TK_VENV/bin/python" -m pip install --quiet --editable "$G2TK_ROOT${extra:+[$extra]}" >&2 || return
        cp "$G2TK_ROOT/pyproject.toml" "$stamp_path"
        cp "$stamp_path" "$G2TK_VENV/installed" 2> /dev/null || true
    fi
    export PATH=$G2TK_VENV/bin:$PATH
}
