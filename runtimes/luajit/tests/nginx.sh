#!/usr/bin/env bash
# Usage: nginx.sh SECONDS ADDRESS [LUA]
# Serves site.lua from the current folder for a while. The Lua code runs as each worker starts.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
root=$here/../../../build/runtimes/luajit-nginx-1.22/root
libraries=$(echo "$root"/usr/lib/*-linux-gnu)

cat >nginx.conf <<END
load_module $root/usr/lib/nginx/modules/ndk_http_module.so;
load_module $root/usr/lib/nginx/modules/ngx_http_lua_module.so;
daemon off;
user $(id -un);
pid nginx.pid;
events {}
http {
    access_log off;
    $(for kind in client_body proxy fastcgi uwsgi scgi; do echo "${kind}_temp_path temporary;"; done)
    lua_package_path '$here/?.lua;$root/usr/share/lua/5.1/?.lua;$(echo "$root"/usr/share/luajit-*)/?.lua';
    lua_package_cpath '$libraries/lua/5.1/?.so';
    lua_shared_dict products 4m;
    init_worker_by_lua_block { ${3-} }
    server {
        listen $2;
        location / { content_by_lua_block { require("site").handle() } }
        location /own { content_by_lua_file own.lua; }
    }
}
END
LD_LIBRARY_PATH=$libraries:$(echo "$root"/lib/*-linux-gnu) \
    exec timeout --preserve-status -s QUIT "$1" "$root/usr/sbin/nginx" -p "$PWD" -c nginx.conf -e stderr
