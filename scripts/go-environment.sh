#!/usr/bin/env bash
# For scripts that build Go against the stackring that is installed in build/prefix. Set `root` first.

export PKG_CONFIG_PATH=${root:?}/build/prefix/lib/pkgconfig${PKG_CONFIG_PATH:+:$PKG_CONFIG_PATH}
unset DEBUGINFOD_URLS "${!OTEL_@}"

# Go's cache does not look at C libraries or headers. Their hash in a flag makes it notice a new one.
library=$(cat "$root"/build/prefix/lib/libstackring_*.a "$root"/build/prefix/include/stackring/*.h | cksum)
export CGO_CPPFLAGS="${CGO_CPPFLAGS:-} -DSTACKRING_BUILD=${library%% *}"

# shellcheck disable=SC2034 # It is for those scripts.
if ((EUID == 0)); then as_root=(); else as_root=(sudo env "PATH=$PATH" "CI=${CI:-}"); fi
