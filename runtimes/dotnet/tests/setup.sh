# shellcheck shell=bash disable=SC2034
family=dotnet
usual=(dotnet-10)
with_web=dotnet-10.0.100
others=(dotnet-{8,9} "$with_web")
on_native_stack=(dotnet)

# ASP.NET Core is to be had only for the first release of .NET 10.
install_version() {
    local web=()
    [[ $2 != "$with_web" ]] || web=(dotnet-aspnetcore)
    from_conda "$1" "dotnet-sdk=${2#*-}" "${web[@]}"
}

dotnet_python() {
    PYTHONPATH=tests/e2e:bench /usr/bin/python3 -B -c "from runtimes.dotnet.tests.commands import *; $1"
}

run_tour() {
    local tour
    read -ra tour < <(dotnet_python 'print(run(SDKS[0], "debug"))')
    "$@" "${tour[@]}" Tour 0.04 10 100
}

# Debian's source of Json.NET, less the few lines that need the permissions of .NET Framework.
install_work() {
    local folder=build/json.net address
    scripts/install-runtimes "${usual[0]}" $with_web
    dotnet_python "compile_server('$with_web', 'build/kestrel/Server.dll')"
    [[ ! -s $folder/files ]] || return 0
    source scripts/debian.sh
    use_suite bookworm "$(dpkg --print-architecture)" deb-src
    address=$(apt-get "${apt[@]}" -qq --print-uris source newtonsoft-json | grep -o "[^']*orig.tar.gz" | head -n 1)
    mkdir -p $folder
    /usr/lib/apt/apt-helper download-file "$address" $folder/source.tar.gz
    tar -xf $folder/source.tar.gz -C $folder
    find "$PWD"/$folder/*/Src/Newtonsoft.Json -name '*.cs' -exec sed -i '/Permission(.*Demand/d' {} + -print >$folder/files
}
