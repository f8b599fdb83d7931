%% Spends its time entering and leaving functions, whose frames are where others' have just been.
%% Its argument is the milliseconds to run.
-module(tiny).
-export([main/1, outer/2, run/2]).

%% This leaves a return address in each slot below its caller's frame.
litter(0) -> 0;
litter(N) -> 1 + litter(N - 1).

bare(X) -> X + 1.

few(A, B) -> {bare(A), A, B}.

many(A) ->
    B = bare(A), C = bare(B), D = bare(C), E = bare(D), F = bare(E), G = bare(F), H = bare(G),
    I = bare(H), J = bare(I),
    {bare(J), A, B, C, D, E, F, G, H, I, J}.

%% These two test their arguments between making a frame and filling it in.
matching(Term, Other) ->
    case Term of
        {A, B, _} when is_integer(A), B =/= Other -> bare(A);
        _ -> bare(0)
    end + bare(1) + tuple_size(Term).

comparing(Map, Other) ->
    Found = case Map of
                #{key := A, {1} := B} when A == Other, B > Other -> bare(1);
                #{key := A} -> A
            end,
    {bare(1), Found, Other, Map}.

%% The result of each comparison goes into a slot that is empty until then.
ordering(A, B) ->
    Less = A < B,
    {bare(1), Less, bare(2)}.

choosing(A, B) ->
    Least = min(A, B),
    {bare(1), Least, bare(2)}.

building(N) -> <<N:64, (litter(1)):8/unit:128>>.

failing(N) -> try [throwing(N)] catch _:_ -> {bare(N)} end.

throwing(N) when N rem 2 =:= 0 -> [litter(2), throw(N)];
throwing(N) when N rem 4 =:= 1 -> [(get(no_fun))(N)];
throwing(N) -> [litter(2), 1 = N band 2].

calling(Fun, N) -> [Fun(N), lists:reverse([N, N, N], [])].

jumping(N) -> few(bare(N), N).

outer(N, Map) ->
    litter(16), few(N, N),
    litter(16), many(N),
    litter(16), matching({N, Map, N}, [N]),
    litter(16), comparing(Map, maps:get(other, Map)),
    litter(16), ordering(maps:get(key, Map), maps:get(other, Map)),
    litter(16), choosing(maps:get(key, Map), maps:get(other, Map)),
    litter(16), building(N),
    litter(16), failing(N),
    litter(16), calling(fun ?MODULE:main/1, bare),
    litter(16), jumping(N),
    ok.

run(End, Map) ->
    lists:foreach(fun(N) -> {?MODULE:outer(N, Map)} end, lists:seq(1, 1000)),
    erlang:monotonic_time(millisecond) < End andalso run(End, Map).

main(bare) ->
    ok;
main([Time]) ->
    Long = fun(Last) -> lists:seq(1, 30) ++ [Last] end,
    Map = #{key => Long(1), {1} => Long(2), other => Long(1.0)},
    spawn(fun() -> run(erlang:monotonic_time(millisecond) + list_to_integer(Time), Map), halt() end).
