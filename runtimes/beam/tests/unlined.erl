%% A module without a line table, for tour.erl.
-module(unlined).
-compile(no_line_info).
-export([run/0]).

run() -> [tour:leaf()].
