%% Calls leaf() under each kind of stack. That prints the stack as the runtime has it, and spins.
%% Its arguments are the milliseconds to spin, and some depths.
-module(tour).
-export([main/1, leaf/0, applied/0, traced/0, woken/1]).
-export([init/1, handle_call/3, handle_cast/2]).

%% A line has the functions of the whole stack; and the innermost again, with their files and lines.
leaf() ->
    {current_stacktrace, Located} = process_info(self(), current_stacktrace),
    {backtrace, Dump} = process_info(self(), backtrace),
    {match, All} = re:run(Dump, "Return addr \\S+ \\((.*) \\+ [1-9]\\d*\\)$",
                          [global, multiline, {capture, all_but_first, binary}]),
    Calls = [io_lib:format("~ts:~ts/~w|~ts|~w", [M, F, A, proplists:get_value(file, Where, ""),
                                                  proplists:get_value(line, Where, 0)])
             || {M, F, A, Where} <- Located],
    Line = [lists:join("\t", All), "\v", unicode:characters_to_binary(lists:join("\t", Calls)), "\n"],
    ok = file:write_file("oracle", Line, [append, raw]),
    [spin(cpu_time() + persistent_term:get(time))].

spin(End) ->
    count(100000),
    cpu_time() < End andalso spin(End).

cpu_time() -> element(1, statistics(runtime)).

count(0) -> ok;
count(N) -> count(N - 1).

ping(1) -> [leaf()];
ping(N) -> [pong(N - 1)].

pong(1) -> [leaf()];
pong(N) -> {N, self(), ping(N - 1)}.

same(0) -> [leaf()];
same(N) -> [same(N - 1)].

applied() -> {leaf()}.

caught() ->
    try [throw(leaf())] catch _ -> {leaf()} after ok end.

-define(TEN(X), X, X, X, X, X, X, X, X, X, X).
wide() -> {?TEN(make_ref()), ?TEN({?TEN(make_ref())}), leaf(), ?TEN(make_ref())}.

'größe 大'() -> [leaf()].

a_name_that_is_too_long_for_the_emulator_to_keep_it_in_a_binary_on_a_heap() -> [leaf()].

traced() -> [leaf()].

%% Tracing puts frames of its own on the stack.
under_tracing() ->
    erlang:trace(self(), true, [call, return_to, {tracer, spawn(timer, sleep, [infinity])}]),
    [erlang:trace_pattern({?MODULE, Name, 0}, What, [Sort])
     || Name <- [traced, applied],
        {What, Sort} <- [{[{'_', [], [{exception_trace}]}], local}, {true, call_time}]],
    {?MODULE:traced(), erlang:trace_pattern({?MODULE, '_', '_'}, false, [local])}.

woken(Parent) -> Parent ! {self(), leaf()}.

hibernated() ->
    Child = spawn(erlang, hibernate, [?MODULE, woken, [self()]]),
    Child ! wake,
    receive {Child, _} -> ok end.

init(State) -> {ok, State}.
handle_call(_, _, State) -> {reply, leaf(), State}.
handle_cast(_, State) -> {noreply, State}.

served() ->
    {ok, Server} = gen_server:start(?MODULE, none, []),
    gen_server:call(Server, leaf, infinity).

in_process(Scene) ->
    {_, Monitor} = spawn_monitor(Scene),
    receive {'DOWN', Monitor, _, _, Reason} -> normal = Reason end.

main([Time | Depths]) ->
    persistent_term:put(time, list_to_integer(Time)),
    erlang:system_flag(backtrace_depth, 64),
    [in_process(fun() -> ping(list_to_integer(Depth) - 1) end) || Depth <- Depths],
    lists:foreach(fun in_process/1, [
        fun() -> same(5) end,
        fun() -> lists:map(fun(_) -> {[{leaf()} || _ <- [Time]]} end, [Time]) end,
        fun() -> [apply(?MODULE, list_to_atom("applied"), [])] end,
        fun caught/0, fun wide/0, fun 'größe 大'/0,
        fun a_name_that_is_too_long_for_the_emulator_to_keep_it_in_a_binary_on_a_heap/0,
        fun hibernated/0, fun served/0, fun elsewhere/0, fun unlined:run/0, fun under_tracing/0]),
    halt().

-file("a folder/that is rather long, so that its name takes more than one read/größe 大.hrl", 70000).
elsewhere() -> [leaf()].
