#!/bin/sh
# build-binary.sh PLATFORM [release|dev|check|target]: builds runspool.PLATFORM.node in one of Cargo's profiles. `check`
# only checks the code, and `target` prints Rust's name for the platform. The Linux binaries are built by cargo-zigbuild,
# on any Linux. The published ones for macOS and Windows need their own system.
set -eu
cd "$(dirname "$0")/../.."
platform=${1:?Name a platform, such as linux-x64-gnu.}
profile=${2:-release}
# The oldest that Node 20 runs on.
GLIBC=2.28
export MACOSX_DEPLOYMENT_TARGET=11.0

fail() {
  echo "$1" >&2
  exit 1
}

case $platform in
  *-x64 | *-x64-*) cpu=x86_64 ;;
  *-arm64 | *-arm64-*) cpu=aarch64 ;;
  *) fail "$platform is not a platform. scripts/release/packages.mjs lists them." ;;
esac

# RUSTFLAGS stays unset for macOS, since even an empty one replaces the flags in .cargo/config.toml.
unset RUSTFLAGS
cargo=cargo-zigbuild floor='' library=librunspool.so
case $platform in
  linux-*-gnu) target=$cpu-unknown-linux-gnu floor=.$GLIBC ;;
  linux-*-musl)
    target=$cpu-unknown-linux-musl
    # A library cannot link musl statically.
    export RUSTFLAGS='-C target-feature=-crt-static'
    ;;
  darwin-*)
    target=$cpu-apple-darwin library=librunspool.dylib
    if [ "$(uname)" = Darwin ]; then cargo=cargo; fi
    ;;
  win32-*-msvc)
    target=$cpu-pc-windows-msvc library=runspool.dll cargo=cargo
    # The static runtime saves installing Visual C++'s.
    export RUSTFLAGS='-C target-feature=+crt-static'
    ;;
  # This one is not published. It needs none of Microsoft's tools, so that Windows can be tested under Wine.
  win32-*-gnu) target=$cpu-pc-windows-gnullvm library=runspool.dll ;;
  *) fail "$platform is not a platform. scripts/release/packages.mjs lists them." ;;
esac

if [ "$profile" = target ]; then exec echo "$target"; fi

out=${CARGO_TARGET_DIR:-$PWD/target}/$target
# From here on, the arguments are rustc's.
set --
case $platform in
  win32-*-gnu)
    # napi insists on a libnode.dll here, but takes nothing from it: it looks Node's functions up as it loads.
    export LIBNODE_PATH="$out/libnode"
    mkdir -p "$LIBNODE_PATH"
    printf '!<arch>\n' | tee "$LIBNODE_PATH/libnode.a" >"$LIBNODE_PATH/libnode.dll"
    # Zig drops rustc's list of exports, and would then export more symbols than a DLL can have.
    echo 'EXPORTS napi_register_module_v1' >"$out/exports.def"
    set -- -C "link-arg=$out/exports.def"
    ;;
esac

case $profile in
  check) exec "$cargo" check --locked --target "$target$floor" ;;
  dev) out=$out/debug ;;
  release) out=$out/release ;;
  *) fail "$profile is not release, dev, check or target." ;;
esac
# Cargo skips link-time optimisation for a library that is also built as an rlib.
"$cargo" rustc --locked --target "$target$floor" --profile "$profile" --lib --crate-type=cdylib -- "$@"

if [ -n "$floor" ]; then
  needed=$(readelf --version-info "$out/$library" | sed -n 's/.*Name: GLIBC_\([^ ]*\).*/\1/p' | sort -V | tail -n 1)
  [ -n "$needed" ] || fail "readelf shows no version of glibc in $out/$library."
  printf '%s\n' "$needed" "$GLIBC" | sort -VC || fail "The binary needs glibc $needed, but must run on $GLIBC."
fi
cp "$out/$library" "runspool.$platform.node"
