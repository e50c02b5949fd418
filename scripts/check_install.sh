#!/usr/bin/env bash
# Install the last commit outside the checkout, from a wheel and from a git URL, and use it.
set -euo pipefail
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

"${PYTHON:-python3}" -m venv "$scratch/venv"
export PATH="$scratch/venv/bin:$PATH" PIP_DISABLE_PIP_VERSION_CHECK=1
pip wheel --quiet --no-deps --wheel-dir "$scratch" "$checkout"

for source in "$scratch"/dropexp-*.whl "git+file://$checkout"; do
    pip install --quiet "$source"
    cd "$(mktemp -d "$scratch/study.XXXXXX")"
    dropexp init
    dropexp run configs/demo.yaml --set seeds=2 --set epochs=3
    dropexp plot
    dropexp report --format html
    test -s results/demo/gap.png
    pip uninstall --quiet --yes dropexp
done

pip install --quiet "$scratch"/dropexp-*.whl scikit-learn
cp -r "$checkout/examples" .
for name in plugins sklearn; do
    dropexp run "examples/$name.yaml" --set seeds=2
done
