#!/bin/sh
# Builds a release into a folder: an archive for each platform, the npm file, and SHA256SUMS.
# Usage: [VERSION=v1.2.3] scripts/dist.sh FOLDER [OS/ARCH | npm]...
set -eu

root=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:?name the folder for the release}"
out=$(cd "$1" && pwd)
shift
[ $# -gt 0 ] || set -- linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64 npm
cd "$root"

stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# Only an unchanged, tagged commit is a release. All else is a preview of the npm package's version.
find_version() {
	next=v$(sed -n 's/^  "version": "\(.*\)",$/\1/p' clients/ts/package.json)
	if ! commit=$(git rev-parse --short HEAD 2>/dev/null); then
		echo "$next-dev"
	elif [ -n "$(git status --porcelain)" ]; then
		echo "$next-dev.g$commit.changed"
	else
		git describe --tags --exact-match --match 'v[0-9]*' 2>/dev/null || echo "$next-dev.g$commit"
	fi
}

version=${VERSION:-$(find_version)}
version=${version#v}
if ! echo "$version" | grep -Eqx '[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?'; then
	echo "dist: the version must look like v1.2.3 or v1.2.3-rc.1, not '$version'" >&2
	exit 1
fi

# notices prints the licences of Go and of every module in the binary.
notices() {
	{
		echo "Go $(go env GOROOT)"
		go list -deps -f '{{with .Module}}{{if not .Main}}{{.Path}} {{.Dir}}{{end}}{{end}}' ./cmd/sluice | sort -u
	} | while read -r module folder; do
		for file in "$folder"/LICEN[CS]E* "$folder"/NOTICE* "$folder"/COPYING*; do
			[ ! -f "$file" ] || { printf '\n==== %s ====\n\n' "$module" && cat "$file"; }
		done
	done
}

build_archive() (
	export CGO_ENABLED=0 GOOS="$1" GOARCH="$2"
	name=sluice_${version}_$1_$2
	mkdir "$stage/$name"
	go build -trimpath -ldflags "-s -w -X github.com/sluicemq/sluice/internal/cli.stamped=v$version" -o "$stage/$name/" ./cmd/sluice
	notices >"$stage/$name/THIRD_PARTY_LICENSES.txt"
	cp -R README.md CHANGELOG.md docs "$stage/$name"
	[ "$1" != linux ] || cp packaging/sluice.service packaging/sluice.toml "$stage/$name"
	cd "$stage"
	if [ "$1" = windows ]; then
		rm -f "$out/$name.zip"
		zip -qrX "$out/$name.zip" "$name"
	else
		tar -czf "$out/$name.tar.gz" --owner=0 --group=0 --numeric-owner "$name"
	fi
)

# The package is packed from a copy, so that stamping it leaves the checkout as it is.
build_npm() (
	cd clients/ts
	npm run --silent build
	mkdir "$stage/npm"
	cp -R package.json README.md dist "$stage/npm"
	cd "$stage/npm"
	npm pkg set "version=$version"
	npm pkg delete scripts devDependencies
	npm pack --silent --pack-destination "$out" >/dev/null
)

for target; do
	echo "dist: $target, v$version"
	case $target in
	npm) build_npm ;;
	*) build_archive "${target%/*}" "${target#*/}" ;;
	esac
done

cd "$out"
if command -v sha256sum >/dev/null; then
	sha256sum sluice*"$version"[._]* >SHA256SUMS
else
	shasum -a 256 sluice*"$version"[._]* >SHA256SUMS
fi
