-- Usage: busy.lua SECONDS|oracle|step
-- It makes and leaves every kind of frame as fast as it can. As the oracle it does so once, under a
-- hook, and prints each stack that it ever has, after the first and last line of the innermost function.
-- For `replay step` it warms up, and then does so once.
local ffi = require("ffi")
local oracle = dofile((arg[0]:gsub("busy.lua$", "oracle.lua")))
local kinds = {}
local TIMES = arg[1] == "step" and 3 or 15

local function fibonacci(n)
    if n < 2 then
        return n
    end
    local first = fibonacci(n - 1)
    return first + fibonacci(n - 2)
end

local function several()
    return 1, 2, 3
end

local function variadic(...)
    return select("#", ...), ...
end

local function tail(x)
    return variadic(x, 1)
end

local function closure(i)
    return function()
        return i
    end
end

local function builtin()
    return string.len
end

local function less(a, b)
    return a < b
end

local function pick(i)
    if i % 3 == 0 then
        several()
    elseif i % 2 == 0 then
        closure(i)()
    end
    return i
end

function kinds.recursion()
    fibonacci(5)
end

function kinds.calls()
    for i = 1, TIMES do
        variadic(i, 2)
        tail(i)
        several()
        local made = closure(i)
        made()
        builtin()
        pick(i)
    end
end

local items = { 1, 2, 3, a = 1, b = 2, c = 3 }

function kinds.subroutines()
    local sum = 0
    for i = 1, TIMES do
        sum = sum + math.floor(i / 3) + i % 7 + math.sin(i) + i ^ 1.5 + #items
    end
    for _, item in ipairs(items) do
        sum = sum + item + #type(next(items, "a"))
    end
    for _, item in pairs(items) do
        sum = sum + item
    end
end

local function forever()
    while true do
        coroutine.yield(several())
    end
end

local generate, resumed = coroutine.wrap(forever), coroutine.create(forever)

function kinds.coroutines()
    for _ = 1, TIMES do
        generate()
    end
    coroutine.resume(coroutine.create(several), 1)
    pcall(coroutine.resume, resumed)
end

ffi.cdef("void qsort(void *, size_t, size_t, int (*)(void *, void *)); int abs(int), raise(int);")
local pair = ffi.new("int[2]")
local compare = ffi.cast("int (*)(void *, void *)", function()
    return 0
end)

function kinds.callbacks()
    table.sort({ 3, 1, 2 }, less)
    ffi.C.qsort(pair, 2, 4, compare)
end

jit.off(kinds.callbacks)

function kinds.protected()
    for i = 1, TIMES do
        pcall(several)
        xpcall(variadic, print)
        pcall(math.abs, i)
        ffi.C.abs(i)
    end
end

local object = setmetatable({}, { __index = several, __add = several, __call = several, __lt = several })

function kinds.metamethods()
    for _ = 1, TIMES do
        local _ = object.field, object + 1, object(), object < object
    end
end

local function all()
    kinds.recursion()
    kinds.calls()
    kinds.subroutines()
    kinds.coroutines()
    kinds.callbacks()
    kinds.protected()
    kinds.metamethods()
end

local function run(turns)
    for _ = 1, turns do
        all()
    end
end

local stop, turns = os.clock() + (tonumber(arg[1]) or 0), 200
if arg[1] == "oracle" then
    local main
    jit.off()
    turns = 2
    debug.sethook(function()
        local thread, is_main = coroutine.running()
        local outer = thread and not is_main and main
        local frames = oracle.stack(2, outer)
        main = outer or frames
        print(("[%d, %d, %s]"):format(frames[1].first, frames[1].last, oracle.json(frames)))
    end, "cl")
end
local function step()
    local SIGUSR1 = 10
    if arg[1] == "step" then
        jit.off() -- The traces that it has go on running.
        ffi.C.raise(SIGUSR1)
    end
end

for round = 1, math.huge do
    run(turns)
    step()
    if arg[1] == "step" then
        turns = 1
    end
    if round > 1 and os.clock() > stop then
        break
    end
end
debug.sethook()
