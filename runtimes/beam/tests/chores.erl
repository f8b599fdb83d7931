%% Hibernates, calls a dirty built-in function and a traced one, each for some milliseconds.
-module(chores).
-export([main/1, rest/1, dirty/1, timed/1, callee/1]).

rest(State) ->
    receive {From, wake} -> From ! woken end,
    erlang:hibernate(?MODULE, rest, [State]).

wake(Sleeper) ->
    Sleeper ! {self(), wake},
    receive woken -> ok end.

dirty(N) -> [erts_debug:dirty_cpu(copy, N)].

callee(N) -> N + 1.

timed(N) -> [callee(N), callee(N)].

repeat(Work, End) ->
    Work(),
    erlang:monotonic_time(millisecond) < End andalso repeat(Work, End).

main([Time]) ->
    For = fun(Work) -> repeat(Work, erlang:monotonic_time(millisecond) + list_to_integer(Time)) end,
    Sleeper = spawn(?MODULE, rest, [lists:seq(1, 2000)]),
    For(fun() -> wake(Sleeper) end),
    For(fun() -> dirty(1) end),
    erlang:trace(self(), true, [call, {tracer, spawn(timer, sleep, [infinity])}]),
    erlang:trace_pattern({?MODULE, callee, 1}, true, [call_time]),
    erlang:trace_pattern({?MODULE, timed, 1}, true, [call_time]),
    For(fun() -> timed(1) end),
    halt().
