%% main/0 lists the calls in the compiler and the standard library, from their bytecode:
%% the caller, `call` or `jump` for a tail call, and the callee or `*` if that could be any.
-module(calls).
-export([main/0, compile/1]).

name({M, F, A}) -> io_lib:format("~ts:~ts/~w", [M, F, A]).

callee({extfunc, M, F, A}) ->
    case erlang:is_builtin(M, F, A) of
        true -> "*";
        false -> name({M, F, A})
    end;
callee(Local) -> name(Local).

calls([{Call, _, To} | Rest]) when Call =:= call; Call =:= call_ext -> [{call, callee(To)} | calls(Rest)];
calls([{Call, _, To} | Rest]) when Call =:= call_only; Call =:= call_ext_only -> [{jump, callee(To)} | calls(Rest)];
calls([{Call, _, To, _} | Rest]) when Call =:= call_last; Call =:= call_ext_last -> [{jump, callee(To)} | calls(Rest)];
calls([{apply_last, _, _} | Rest]) -> [{jump, "*"} | calls(Rest)];
calls([Any, {deallocate, _}, return | Rest]) when element(1, Any) =:= call_fun; element(1, Any) =:= call_fun2 ->
    [{jump, "*"} | calls(Rest)];
calls([Any | Rest]) when element(1, Any) =:= call_fun; element(1, Any) =:= call_fun2; element(1, Any) =:= apply ->
    [{call, "*"} | calls(Rest)];
calls([_ | Rest]) -> calls(Rest);
calls([]) -> [].

main() ->
    Lines = [[name({Module, F, A}), "\t", atom_to_list(Sort), "\t", To, "\n"]
             || Application <- [compiler, stdlib],
                File <- filelib:wildcard(code:lib_dir(Application) ++ "/ebin/*.beam"),
                {beam_file, Module, _, _, _, Functions} <- [beam_disasm:file(File)],
                {function, F, A, _, Code} <- Functions,
                {Sort, To} <- lists:usort([{call, "itself"} | calls(Code)])],
    ok = file:write_file("calls", unicode:characters_to_binary(Lines)),
    halt().

%% Compiles some files, and keeps nothing.
compile(Files) ->
    [{ok, _, _} = compile:file(File, [binary]) || File <- Files],
    halt().
