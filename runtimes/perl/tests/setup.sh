# shellcheck shell=bash disable=SC2034
family=perl
packages=(perl)
usual=(perl-5.44)
others=(perl-5.{32,40,42} perl-5.{36,40}-nothreads)
guest_packages=(perl-base)
guest_files=(usr/bin/perl)

run_tour() {
    "$@" /usr/bin/perl runtimes/perl/tests/tour.pl 0.05 10 100
}

# Usage: build_without_threads FOLDER SUITE
build_without_threads() (
    scripts/install-deps source
    source scripts/debian.sh
    use_suite "$2" amd64 deb-src
    mkdir -p "$1.source"
    cd "$1.source" || exit
    apt-get "${apt[@]}" -qq source --download-only perl
    tar -x --strip-components=1 -f perl_*.orig.tar.xz
    ./Configure -des -Dprefix="$1" -Dman1dir=none -Dman3dir=none -Dnoextensions=Encode,Unicode/Collate >/dev/null
    make -s -j "$(nproc)"
    make -s install >/dev/null
    rm -rf "$1.source"
) >&2

install_version() {
    case $2 in
    perl-5.36-nothreads) build_without_threads "$1" bookworm ;;
    perl-5.40-nothreads) build_without_threads "$1" trixie ;;
    perl-5.40) from_debian "$1" trixie usr/bin perl ;;
    perl-5.42) from_debian "$1" sid usr/bin perl ;;
    *) from_conda "$1" "${2/-/=}" ;;
    esac
}
