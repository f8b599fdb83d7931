# shellcheck shell=bash disable=SC2034
family=openjdk
packages=(default-jdk-headless)
usual=(openjdk-25)
others=(openjdk-{8,11,17,{21..24},26,27})
on_native_stack=(java)

run_tour() {
    local work=$PWD/build/tours/classes
    /usr/bin/javac -d "$work" runtimes/hotspot/tests/{Tour,9/Oracle}.java
    cc -shared -fPIC -O2 -o "$work/libnatives.so" runtimes/hotspot/tests/natives.c
    "$@" /usr/bin/java -XX:-UsePerfData -cp "$work" Tour 0.1 "$work/libnatives.so"
}

# conda-forge lacks the newest.
install_version() {
    case $2 in
    openjdk-2[6-9]) from_debian "$1" sid "usr/lib/jvm/java-${2#*-}-openjdk-amd64/bin" "$2-jdk-headless" ;;
    *) from_conda "$1" "${2/-/=}" ;;
    esac
}
slow_guest_packages=(openjdk-17-jre-headless)
slow_guest_files=('usr/lib/jvm/java-17-*/'{bin/java,conf/security/java.security,lib/{'*.so',modules,jvm.cfg,tzdb.dat,'server/*'}})

install_work() {
    [[ ! -s build/javac/files ]] || return 0
    for artifact in tools.profiler:async-profiler:4.1 org.apache.commons:commons-math3:3.6.1:jar:sources; do
        mvn --quiet dependency:copy -Dartifact=$artifact -DoutputDirectory=build/javac
    done
    (cd build/javac && for archive in *.jar; do jar xf "$archive"; done)
    find "$PWD/build/javac/org" -name '*.java' >build/javac/files
}
