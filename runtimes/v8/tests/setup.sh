# shellcheck shell=bash disable=SC2034
family=nodejs
usual=(nodejs-26)
others=(nodejs-{18,20,22,24,25})
on_native_stack=(javascript)
slow_guest_packages=(nodejs)
slow_guest_files=(usr/bin/node usr/share/nodejs/{acorn,acorn-walk,cjs-module-lexer,undici}'/**/*js')

run_tour() {
    "$@" env -C build/tours /usr/bin/node --allow-natives-syntax "$PWD/runtimes/v8/tests/tour.js" 0.04 10 100
}

install_work() {
    scripts/install-runtimes nodejs-26 typescript-5.9
}
