"""Real programs with a second or a few of work each. Commands run in a scratch folder."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BENCH = ROOT / "build/bench"
STACKRING = ROOT / "build/stackring"
NGINX_PORT = 28471
REGEX = """
    #include <regex>
    int match(const char *a, const wchar_t *b)
    {
        return std::regex_search(a, std::regex(a)) + std::regex_match(b, std::wregex(b));
    }
"""

FILES = {
    "count.rs": """
        use std::collections::{BTreeMap, HashMap};
        fn main() {
            let mut counts: HashMap<String, BTreeMap<usize, Vec<char>>> = HashMap::new();
            for (i, line) in std::io::stdin().lines().map_while(Result::ok).enumerate() {
                counts.entry(line.to_lowercase()).or_default().insert(i, line.chars().collect());
            }
            let mut all: Vec<_> = counts.iter().collect();
            all.sort();
            println!("{all:#?}");
        }
    """,
    "work.py": """
import ast, json, re, zlib
source = open(ast.__file__).read()
for _ in range(25):
    text = ast.dump(ast.parse(source))
    json.loads(json.dumps(sorted(re.findall(r"\\w+", text))))
    zlib.compress(text.encode())
    """,
    "work.pl": 'my %h; $h{$_ % 5000} .= sprintf("%x", $_) =~ s/a+/b/r for 1..4000000;',
    "work.sql": """
        create table t as
            with recursive n(i) as (select 1 union all select i + 1 from n limit 800000)
            select i, hex(randomblob(8)) as word from n;
        create index by_word on t(word);
        select count(*) from t a join t b on a.word = b.word group by substr(a.word, 1, 1);
    """,
    "work.js": """
        const words = Array.from({length: 50000}, (_, i) => (i * 2654435761 % 1e9).toString(36));
        for (let round = 0; round < 30; round++)
            JSON.parse(JSON.stringify(
                [...words].sort((a, b) => a < b ? -1 : 1).map(word => ({word}))));
    """,
    "served.py": """
from gevent import monkey; monkey.patch_all()
import gevent, gevent.pywsgi, json, urllib.request
def application(environment, start_response):
    start_response("200 OK", [("Content-Type", "application/json")])
    return [json.dumps({key: str(value) for key, value in environment.items()}).encode()]
def client():
    for _ in range(300):
        json.load(opener.open(f"http://127.0.0.1:{server.server_port}/"))
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
server = gevent.pywsgi.WSGIServer(("127.0.0.1", 0), application, log=None)
server.start()
gevent.joinall([gevent.spawn(client) for _ in range(20)], raise_error=True)
    """,
    "postgresql.sh": """
        export PATH=$(echo /usr/lib/postgresql/*/bin | tr ' ' :):$PATH PGHOST=$PWD/database
        cd database
        rm -rf data
        initdb -N data
        pg_ctl -D data -l log -o "-k $PGHOST -h '' -F" start
        trap 'pg_ctl -D data stop' EXIT
        pgbench -i postgres
        pgbench -c 4 -T 3 postgres
    """,
    "nginx.conf": f"""
        daemon off; pid nginx.pid; error_log stderr; events {{}}
        http {{ access_log access.log; gzip on; gzip_types *;
               server {{ listen 127.0.0.1:{NGINX_PORT}; root /usr/include; }} }}
    """,
    "nginx.sh": f"""
        nginx -p . -c nginx.conf &
        trap "kill $!" EXIT
        sleep 0.2
        kill -0 $!
        wrk -t 1 -c 16 -d 2 http://127.0.0.1:{NGINX_PORT}/stdio.h
        wrk -t 1 -c 16 -d 1 -H 'Accept-Encoding: gzip' http://127.0.0.1:{NGINX_PORT}/stdio.h
    """,
    "redis.sh": """
        redis-server --port 0 --unixsocket redis.socket --save '' &
        trap "kill $!" EXIT
        sleep 0.2
        redis-benchmark -s redis.socket -q -n 100000 -P 8 -r 10000 -t set,get,hset,zadd,lrange_100
    """,
    "duk.c": """
        #include <duktape.h>
        int main(int argc, char **argv)
        { return duk_peval_string(duk_create_heap_default(), argv[1]); }
    """,
    "duk.js": """
        for (var round = 0, words = []; round < 20; round++, words = []) {
            for (var i = 0; i < 5000; i++)
                words.push({word: (Math.sin(i) * 1e9).toString(36) + new Date(i * 1e9)});
            JSON.parse(JSON.stringify(words).replace(/\\d\\d/g, "0"))
                .sort(function (a, b) { return a.word < b.word ? -1 : 1; });
        }
    """,
}

SETUP = f"""
    head -c 4000000 $(g++ -print-prog-name=cc1plus) > blob
    cp -r /usr/include/c++ tree
    (cd {ROOT}/tests/programs/gopher; go build -buildvcs=false -o $OLDPWD/gopher.symbols)
    strip -o gopher gopher.symbols
    musl-gcc -O2 -I/usr/share/duktape duk.c /usr/share/duktape/duktape.c -o duk
    g++ -O2 {ROOT}/tests/programs/throwing.cc -o throwing
    chmod a+rx .
    install -d -o nobody database
"""

COMMANDS = {
    "g++": f"g++ -O2 -include regex -c {ROOT}/tests/programs/throws.cc",
    "clang": f"clang++ -O2 -include regex -c {ROOT}/tests/programs/throws.cc",
    "rustc": "rustc -O count.rs",
    "python3": "/usr/bin/python3 work.py",
    "perl": "perl work.pl",
    "xz": "xz -c blob",
    "openssl": "openssl speed -seconds 1 -bytes 1024 -evp aes-128-gcm sha256 rsa2048",
    "sqlite3": "sqlite3 :memory: '.read work.sql'",
    "git": "sh -c 'cd tree; rm -rf .git; git init -q; git add .; git repack -adq; git grep -c x'",
    "go": "./gopher",
    "node": "node work.js",
    "shell": "sh -c 'for i in $(seq 250); do /bin/true; ls /; cat work.pl; date; done'",
    "gevent": "/usr/bin/python3 served.py",
    "postgresql": "setpriv --reuid nobody --regid nogroup --clear-groups sh -e postgresql.sh",
    "nginx": "sh -e nginx.sh",
    "redis": "sh -e redis.sh",
    "musl": """sh -c 'exec ./duk "$(cat duk.js)"'""",
    "exceptions": "./throwing 3",
}


def prepare(folder: Path) -> None:
    for name, text in FILES.items():
        (folder / name).write_text(text)
    subprocess.run(["bash", "-ec", SETUP], cwd=folder, check=True)
