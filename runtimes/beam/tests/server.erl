%% OTP's own web server, with one page. Its arguments are the port, and the seconds to run.
-module(server).
-export([main/1, do/1]).

do(_) ->
    Rows = [io_lib:format("<tr><td>~w<td>~.2f", [N, math:sqrt(N)]) || N <- lists:seq(1, 30)],
    {proceed, [{response, {200, lists:flatten(Rows)}}]}.

main([Port, Seconds]) ->
    ok = inets:start(),
    {ok, _} = inets:start(httpd, [{bind_address, {127, 0, 0, 1}}, {port, list_to_integer(Port)},
                                  {server_name, "localhost"}, {server_root, "."}, {document_root, "."},
                                  {modules, [?MODULE]}]),
    timer:sleep(1000 * list_to_integer(Seconds)),
    halt().
