# shellcheck shell=bash disable=SC2034
family=erlang
packages=(erlang-base erlang-dev)
usual=(erlang-29)
others=(erlang-{26,27,28} erlang-29.1)
on_native_stack=(erlang)
slow_guest_packages=(erlang-base)
slow_guest_files=('usr/lib/erlang/'{'erts-*/bin/*',bin/start.boot,'lib/'{kernel,stdlib}'-*/ebin/*'})

# It is newer than conda-forge's, and stripped.
from_unstable() {
    local otp=$1/root/usr/lib/erlang
    from_debian "$1" sid usr/lib/erlang/bin erlang-base
    sed -i "s|/usr/lib/erlang|$otp|" "$otp"/bin/erl
    for program in "$otp"/erts-*/bin/{beam.smp,erlexec,erl_child_setup,inet_gethost}; do
        patchelf --set-interpreter "$(patchelf --print-interpreter "$otp/bin/erlc")" "$program"
        patchelf --force-rpath --set-rpath "$(patchelf --print-rpath "$otp/bin/erlc")" "$program"
    done
}

# Elixir goes with the newest release that it supports.
install_version() {
    case $2 in
    erlang-29.1) from_unstable "$1" ;;
    erlang-28) from_conda "$1" erlang=28 elixir=1.19 ;;
    *) from_conda "$1" "${2/-/=}" ;;
    esac
}

run_tour() {
    local work=$PWD/build/tours/modules
    mkdir -p "$work"
    /usr/bin/erlc -o "$work" runtimes/beam/tests/*.erl
    cc -shared -fPIC -O2 -I /usr/lib/erlang/usr/include -o "$work/libnifs.so" runtimes/beam/tests/nifs.c
    "$@" env -C "$work" "PROGRAMS=$work" /usr/bin/erl -noshell -pa "$work" -run tour main 50 10 100
}

# Debian's source of Elixir's own library.
install_work() {
    local folder=build/elixir address
    scripts/install-runtimes erlang-28
    [[ ! -d $folder/lib ]] || return 0
    source scripts/debian.sh
    use_suite trixie "$(dpkg --print-architecture)" deb-src
    address=$(apt-get "${apt[@]}" -qq --print-uris source elixir-lang | grep -o "[^']*orig.tar.[gx]z" | head -n 1)
    mkdir -p $folder
    /usr/lib/apt/apt-helper download-file "$address" $folder/source.tar
    tar -xf $folder/source.tar -C $folder --strip-components=1
}
