# shellcheck shell=bash disable=SC2034
family=php
packages=(php-cli php-fpm)
usual=(php-8.5)
others=(php-{7.4,8.0,8.1,8.4,8.6} php-8.{2,4}-zts)
guest_packages=(php8.2-cli)
guest_files=('usr/bin/php?.?' usr/share/zoneinfo/UTC)

run_tour() {
    "$@" /usr/bin/php -n runtimes/php/tests/tour.php 0.05 10 100
}

# Usage: build_php FOLDER VERSION SUITE [CONFIGURE_OPTION]...
build_php() (
    scripts/install-deps source
    source scripts/debian.sh
    use_suite "$3" amd64 deb-src
    mkdir -p "$1.source"
    cd "$1.source" || exit
    apt-get "${apt[@]}" -qq source --download-only "php$2"
    tar -x --strip-components=1 -f php*.orig.tar.xz
    ./configure --quiet --prefix="$1" --disable-all --disable-cgi --disable-phpdbg \
        --enable-opcache "${@:4}" CFLAGS=-O2
    make -s -j "$(nproc)" install
    rm -rf "$1.source"
) >&2

# conda-forge lacks these.
install_version() {
    case $2 in
    php-8.2-zts) build_php "$1" 8.2 bookworm --enable-zts ;;
    php-8.4-zts) build_php "$1" 8.4 trixie --enable-zts ;;
    php-8.6) from_debian "$1" experimental usr/bin php8.6-{cli,dev} && ln -s php8.6 "$1/bin/php" && mkdir "$1/include" && ln -sr "$1"/root/usr/include/php/* "$1/include/php" ;;
    php-8.4) build_php "$1" 8.4 trixie ;;
    *) from_conda "$1" "${2/-/=}" ;;
    esac
}
