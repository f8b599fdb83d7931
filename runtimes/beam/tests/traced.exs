# Compiles a file many times under eprof, which writes each function's time to the file `theirs`.
compile = fn -> Code.compile_file(hd(System.argv())) end
Code.put_compiler_option(:ignore_module_conflict, true)
compile.()
:eprof.start()
:eprof.profile(fn -> for _ <- 1..20, do: compile.() end)
:eprof.log(~c"theirs")
:eprof.analyze(:total)
