"""Real programs with a second or a few of work each. Commands run in a scratch folder."""

import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]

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
}

SETUP = f"""
    head -c 4000000 $(g++ -print-prog-name=cc1plus) > blob
    cp -r /usr/include/c++ tree
    (cd {ROOT}/tests/programs/gopher; go build -buildvcs=false -o $OLDPWD/gopher.symbols)
    strip -o gopher gopher.symbols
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
}


def prepare(folder: Path) -> None:
    for name, text in FILES.items():
        (folder / name).write_text(text)
    subprocess.run(["bash", "-ec", SETUP], cwd=folder, check=True)
