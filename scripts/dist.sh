#!/usr/bin/env bash
# Builds an archive with a static binary for each platform, and their checksums.
# PLATFORMS="linux/amd64 darwin/arm64" builds only those.
set -euo pipefail
cd "$(dirname "$0")/.."

: "${PLATFORMS:=linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64 windows/arm64}"

rm -rf dist
for platform in $PLATFORMS; do
	os=${platform%/*} arch=${platform#*/}
	mkdir -p dist/build
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -tags grpcnotrace -trimpath -buildvcs=auto -ldflags='-s -w' -o dist/build/ ./cmd/sluice

	# Named after the version inside the binary, so that the two cannot disagree.
	version=$(go version -m dist/build/sluice* | awk '$1 == "mod" { print $3 }' | tr -d '()')
	name=sluice_${version}_${os}_$arch
	cp -R LICENSE README.md docs deploy dist/build/
	mv dist/build "dist/$name"
	if [ "$os" = windows ]; then
		(cd dist && zip -qr "$name.zip" "$name")
	else
		tar -C dist -czf "dist/$name.tar.gz" "$name"
	fi
	rm -r "dist/$name"
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum sluice_*; else shasum -a 256 sluice_*; fi | tee SHA256SUMS
