# shellcheck shell=bash disable=SC2034
family=ruby
packages=(ruby)
usual=(ruby-4.0)
others=(ruby-3.{1..4} ruby-3.3s)
slow_guest_packages=(ruby)
slow_guest_files=('usr/bin/ruby?.?')

run_tour() {
    "$@" /usr/bin/ruby --disable-gems runtimes/ruby/tests/tour.rb 0.04 10 100
}

# Usage: build_static FOLDER SUITE PACKAGE
build_static() (
    scripts/install-deps source
    source scripts/debian.sh
    use_suite "$2" amd64 deb-src
    mkdir -p "$1.source"
    cd "$1.source" || exit
    apt-get "${apt[@]}" -qq source --download-only "$3"
    tar -x --strip-components=1 -f ./*.orig.tar.xz
    ./configure --quiet --prefix="$1" --disable-shared --disable-install-doc --with-out-ext='*' \
        --with-ext=monitor optflags=-O2
    make -s -j "$(nproc)" ruby
    install -sD ruby "$1/bin/ruby"
    rm -rf "$1.source"
) >&2

install_version() {
    case $2 in
    ruby-3.3s) build_static "$1" trixie ruby3.3 ;;
    *) from_conda "$1" "${2/-/=}" ;;
    esac
}

install_work() {
    scripts/install-runtimes rbspy
}
