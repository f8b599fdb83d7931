# shellcheck shell=bash disable=SC2034
family=dotnet
usual=(dotnet-10)
others=(dotnet-{8,9})
on_native_stack=(dotnet)

install_version() {
    from_conda "$1" "dotnet-sdk=${2#*-}"
}

run_for_fuzzing() {
    local tour
    read -ra tour < <(PYTHONPATH=tests/e2e:bench /usr/bin/python3 -B -c \
        'from runtimes.dotnet.tests.commands import *; print(run(SDKS[0], "embedded"))')
    "$@" "${tour[@]}" Tour 0.04 10 100
}
