# shellcheck shell=bash disable=SC2034
family=luajit
packages=(luajit)
usual=(luajit-nginx-1.22)
others=(luajit-2.1 luajit-openresty-2.1 luajit-unstable-2.1)
on_native_stack=(lua)
guest_packages=(luajit)
guest_files=(usr/bin/luajit)

# Debian's nginx with its Lua module, and with OpenResty's fork, which cannot be installed beside LuaJIT.
with_nginx() (
    source scripts/debian.sh
    use_suite bookworm "$(dpkg --print-architecture)"
    mkdir -p "$1"
    unpack "$1/root" nginx libnginx-mod-http-{lua,ndk} lua-resty-{core,lrucache} lua-cjson libpcre3 \
        luajit2 libluajit2-5.1-{2,common}
    ln -s root/usr/bin "$1/bin"
) >&2

install_version() {
    case $2 in
    luajit-nginx-*) with_nginx "$1" ;;
    luajit-unstable-*) from_debian "$1" sid usr/bin luajit ;;
    luajit-openresty-*) from_conda "$1" luajit-openresty ;;
    *) from_conda "$1" "${2/-/=}" ;;
    esac
}

run_tour() {
    "$@" /usr/bin/luajit -e 'arg = {[0] = "runtimes/luajit/tests/busy.lua", 0.7}
        dofile(arg[0]) jit.off() jit.flush() dofile(arg[0])
        arg = {[0] = "runtimes/luajit/tests/tour.lua", 0.02, 10, 100} dofile(arg[0])'
}

# luacheck, and its own source for it to check.
install_work() {
    scripts/install-runtimes luajit-nginx-1.22 luajit-2.1
    [[ ! -d build/luacheck ]] || return 0
    source scripts/debian.sh
    use_suite bookworm "$(dpkg --print-architecture)"
    unpack build/luacheck lua-{check,argparse,filesystem}
}
