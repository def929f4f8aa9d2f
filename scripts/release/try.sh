#!/bin/sh
# try.sh PACKAGES PLATFORM [NPM ARGUMENTS]: installs the assembled tarballs in a new project, and runs an agent there.
set -eu
packages=$(cd "$1" && pwd)
platform=$2
shift 2
app=$(mktemp -d)
trap 'cd / && rm -rf "$app"' EXIT

cp __test__/consumer/run.mjs "$app"
cd "$app"
echo '{ "private": true }' >package.json
npm install --no-audit --no-fund "$packages"/runspool-[0-9]*.tgz "$packages/runspool-$platform"-[0-9]*.tgz "$@"
test "$(node run.mjs)" = '2 + 3 is 5'
