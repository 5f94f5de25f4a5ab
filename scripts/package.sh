#!/usr/bin/env bash
# Builds an archive of a release for this machine's system, and prints its path.
set -euo pipefail

if [ $# -gt 2 ] || [[ ${1:-} == -* ]]; then
  echo "Usage: [CGO_ENABLED=0] scripts/package.sh [VERSION [FOLDER]]" >&2
  echo "By default VERSION is what git describes, and FOLDER is dist in the checkout." >&2
  exit 2
fi
root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${2:-$root/dist}"
out=$(cd "${2:-$root/dist}" && pwd)
cd "$root"

version=${1:-$(git describe --tags --always --dirty)}
if ! [[ $version =~ ^[0-9A-Za-z][0-9A-Za-z.+_-]*$ ]]; then
  echo "A version has only letters, digits and . + _ -, as in v1.0.0." >&2
  exit 2
fi
name=tideline-$version-$(go env GOOS)-$(go env GOARCH)
if [ "$(go env CGO_ENABLED)" != 1 ]; then name+=-noduckdb; fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
stage=$work/$name
mkdir -p "$stage/completions" "$stage/examples"

go build -buildvcs=auto -ldflags "-s -w -X tideline/internal/cli.version=$version" -o "$stage/tideline" ./cmd/tideline
"$stage/tideline" completion bash >"$stage/completions/tideline.bash"
"$stage/tideline" completion zsh >"$stage/completions/_tideline"
"$stage/tideline" completion fish >"$stage/completions/tideline.fish"
cp -R LICENSE README.md openapi.yaml docs deploy "$stage"
cp queries/*.yaml "$stage/examples"

# The libraries' licences ask to travel with the binary.
go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/tideline | sort -u |
  while read -r module dir; do
    for file in "$dir"/LICEN[CS]E* "$dir"/COPYING* "$dir"/NOTICE*; do
      if [ -f "$file" ]; then printf '\n==== %s: %s\n\n%s\n' "$module" "${file##*/}" "$(cat "$file")"; fi
    done
  done >"$stage/THIRD_PARTY_LICENSES"

tar -C "$work" -czf "$out/$name.tar.gz" "$name"
cd "$out"
if command -v sha256sum >/dev/null; then sha256sum "$name.tar.gz"; else shasum -a 256 "$name.tar.gz"; fi >"$name.tar.gz.sha256"
echo "$out/$name.tar.gz"
