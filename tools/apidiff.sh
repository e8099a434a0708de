#!/usr/bin/env bash
# Fails if the exported names of the packages, given as folders, are incompatible
# with those of any commit in test/released/commits. `make lint` runs it.
set -euo pipefail
cd "$(dirname "$0")/.."
apidiff=$PWD/bin/apidiff
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

status=0
while read -r name commit; do
  if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
    echo "apidiff: skipping release $name: commit $commit is not in the git history" >&2
    [ -z "${CI:-}" ] || status=1 # CI may not skip
    continue
  fi
  mkdir "$work/$name"
  git archive "$commit" | tar -x -C "$work/$name"
  for package; do
    [ -d "$work/$name/$package" ] || continue # added after that release
    (cd "$work/$name" && "$apidiff" -w "$work/exports" "./$package")
    # apidiff exits with 0 whatever it finds.
    changes=$("$apidiff" -incompatible "$work/exports" "./$package")
    if [ -n "$changes" ]; then
      printf 'apidiff: package %s is incompatible with release %s:\n%s\n' "$package" "$name" "$changes" >&2
      status=1
    fi
  done
done <test/released/commits
exit $status
