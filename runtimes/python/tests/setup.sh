# shellcheck shell=bash disable=SC2034
family=python
packages=(python3-dev python3-gevent python3-uvloop)
usual=(python-3.{9,14})
others=(python-3.{10..13} python-3.15 python-3.{13,14}t)
guest_packages=(python3.11-minimal)
guest_files=('usr/bin/python3.??' 'usr/lib/python3.*/'{os,encodings/{__init__,aliases,utf_8}}.py)
slow_guest_packages=(libpython3.11-stdlib)
slow_guest_files=('usr/lib/python3.*/'{'**/*.py','lib-dynload/*.so'})

run_tour() {
    "$@" env PYTHONPATH=runtimes/python/tests /usr/bin/python3 -B -c 'import tour, tasks' 0.03 10 100
}

install_version() {
    case $2 in
    *t) from_conda "$1" "python=$(tr -dc 0-9. <<<"$2")" python-freethreading ;;
    *) from_conda "$1" "${2/-/=}" ;;
    esac
}

install_work() {
    scripts/install-runtimes py-spy python-3.15
    if [[ ! -x build/mypy/bin/mypy ]]; then
        /usr/bin/python3 -m venv build/mypy
        # Its wheel is compiled to C.
        build/mypy/bin/pip install --quiet --no-binary mypy mypy==1.17.1
    fi
    if ! build/aiohttp/bin/python -c 'import aiohttp, jinja2' 2>/dev/null; then
        build/runtimes/python-3.15/bin/python3 -m venv build/aiohttp
        build/aiohttp/bin/pip install --quiet aiohttp==3.14.5 jinja2==3.1.6
    fi
}
