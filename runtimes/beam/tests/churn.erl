%% Loads the module `victim` again and again, so that its code comes back to the same addresses.
%% In turn N, callers:turn_N() calls it, and it spins under line N of fileN.erl. With `renamed` its
%% function is spinN too; otherwise the code is the same each time.
%% Given the sampler's pid, it stops that meanwhile, and spins in a library that is new to it.
-module(churn).
-export([main/1, spin/0, count/1]).

-define(TURNS, lists:seq(101, 116)).

count(0) -> ok;
count(N) -> count(N - 1).

spin() -> (persistent_term:get(spin))(), ok.

compiled(Lines) ->
    Parse = fun({Line, Text}) ->
        {ok, Tokens, _} = erl_scan:string(lists:flatten(Text), Line),
        {ok, Form} = erl_parse:parse_form(Tokens),
        Form
    end,
    {ok, _, Binary} = compile:forms(lists:map(Parse, Lines), [export_all, nowarn_export_all]),
    Binary.

name_in(N, "renamed") -> io_lib:format("spin~w", [N]);
name_in(_, "moved") -> "spin".

victim(N, How) ->
    compiled([{1, "-module(victim)."}, {1, io_lib:format("-file(\"file~w.erl\", 1).", [N])},
              {N, [name_in(N, How), "() -> [churn:spin()]."]}]).

callers(How) ->
    Turn = fun(N) -> {1, io_lib:format("turn_~w() -> [victim:~s()].", [N, name_in(N, How)])} end,
    compiled([{1, "-module(callers)."} | lists:map(Turn, ?TURNS)]).

turns(Victims, End) ->
    [begin
         code:purge(victim),
         {module, _} = code:load_binary(victim, "", Binary),
         callers:(list_to_atom("turn_" ++ integer_to_list(N)))()
     end || {N, Binary} <- Victims],
    erlang:monotonic_time(millisecond) < End andalso turns(Victims, End).

%% A guard's call of C leaves no stack pointer in the process, and this one's library is new as well.
guard(0, _) -> ok;
guard(N, Float) when round(Float) =/= -N -> guard(N - 1, Float).

steady(0) -> [nifs:plain(50000), nifs:dirty(50000), guard(20000000, math:sqrt(2))];
steady(N) -> [steady(N - 1)].

main([Time, How | Sampler]) ->
    {module, _} = code:load_binary(callers, "", callers(How)),
    %% An odd number of them, since the code takes two places in turn.
    Victims = [{N, victim(N, How)} || N <- tl(?TURNS)],
    persistent_term:put(spin, fun() -> count(1000000) end),
    [begin
         timer:sleep(200),
         os:cmd("kill -STOP " ++ Pid),
         nifs:load(),
         persistent_term:put(spin, fun() -> nifs:plain(2000) end),
         steady(300)
     end || Pid <- Sampler],
    turns(Victims, erlang:monotonic_time(millisecond) + list_to_integer(Time)),
    [begin os:cmd("kill -CONT " ++ Pid), timer:sleep(500) end || Pid <- Sampler],
    halt().
