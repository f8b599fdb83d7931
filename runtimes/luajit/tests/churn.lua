-- Each turn names the thread for its number, and compiles and runs code that has it in all its names.
-- The code of the last turn has been freed by then, so the new code takes its place.
local ffi = require("ffi")
ffi.cdef("int prctl(int, const char *);")

local SET_NAME = 15
local source = [[
local t = {}
local function local_N(i) for _ = 1, 50 do i = i * 3 %% 1001 end return i end
function t.field_N(i) return 1 + local_N(i) end
local alias_N = t.field_N
for i = 1, %d do t.field_N(i) alias_N(i) end]]
local stop, turn = os.clock() + arg[1], 1000000

while os.clock() < stop do
    turn = turn + 1
    local text = source:format(jit.status() and 2000 or 1000):gsub("_N", "_" .. turn)
    -- Every other turn keeps the chunk's name, so that only the names of its functions differ.
    local chunk = loadstring(text, turn % 2 == 0 and "=same" or "=chunk_" .. turn)
    ffi.C.prctl(SET_NAME, tostring(turn))
    chunk()
    ffi.C.prctl(SET_NAME, "between")
    chunk = nil -- luacheck: ignore
    jit.flush()
    collectgarbage()
end
