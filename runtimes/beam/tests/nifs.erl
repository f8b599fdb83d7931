%% Calls each sort of native function in nifs.c, from under outer/2.
-module(nifs).
-export([main/1, sleep/0, load/0, plain/1, dirty/1, put_off/1, nap/1]).

load() -> ok = erlang:load_nif(os:getenv("PROGRAMS") ++ "/libnifs", 0).

plain(_) -> erlang:nif_error(missing).
dirty(_) -> erlang:nif_error(missing).
put_off(_) -> erlang:nif_error(missing).
nap(_) -> erlang:nif_error(missing).

inner(Name, Time) -> [?MODULE:Name(Time)].

outer(Name, Time) -> [inner(Name, Time)].

run(Time) ->
    load(),
    [outer(Name, Time) || Name <- [plain, dirty, put_off]],
    halt().

main([Milliseconds]) ->
    spawn(fun() -> [run(1000 * list_to_integer(Milliseconds))] end).

sleep() ->
    load(),
    ok = file:write_file("ready", ""),
    [outer(nap, 0)].
