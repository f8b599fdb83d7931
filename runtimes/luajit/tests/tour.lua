-- Usage: tour.lua SECONDS DEPTH...
-- It calls leaf() under every kind of stack. That prints its stack as LuaJIT has it, and spins.
local ffi = require("ffi")
local oracle = dofile((arg[0]:gsub("tour.lua$", "oracle.lua")))
local seconds = tonumber(arg[1])
local resumers -- the frames that a coroutine cannot see

local function leaf()
    print(oracle.json(oracle.stack(1, resumers)))
    local stop = os.clock() + seconds
    while os.clock() < stop do
        for _ = 1, 20000 do
        end
    end
end

local function descend(depth)
    if depth > 1 then
        descend(depth - 1)
    else
        leaf()
    end
    return depth
end

for i = 2, #arg do
    descend(tonumber(arg[i]) - 3)
end

local function visit()
    leaf()
    return true
end

local function variadic(...)
    leaf()
    return ...
end

local function tail(...)
    return variadic(...)
end

local shape = {}

function shape:method()
    visit()
    return self
end

function _G.global()
    shape:method()
end

variadic(1, 2, 3)
tail(1, 2)
_G.global()
pcall(visit)
xpcall(error, visit)
table.sort({ 1, 2 }, visit)
string.gsub("a", "a", function()
    leaf()
end)

for _ in
    function()
        leaf()
    end
do
end

local object = setmetatable({}, { __index = visit, __add = visit, __call = visit, __concat = visit, __lt = visit })
local _ = object.field, object + 1, object(), object .. "", object < object

local point = ffi.metatype("struct { int x; }", { __index = visit })
_ = point().y

ffi.cdef("void qsort(void *, size_t, size_t, int (*)(void *, void *));")
ffi.C.qsort(ffi.new("int[2]"), 2, 4, function()
    leaf()
    return 0
end)

-- Long arguments, a line table of wider entries, and chunks with each sort of name or with none.
local source = "local leaf = ...\nlocal function far() %s leaf({%s}) end\nfar()"
loadstring(source:format(("\n"):rep(300), ("0 + #'', "):rep(200)), "=far")(leaf)
loadstring(source:format(("\n"):rep(70000), ""), "@some/folder/très far.lua")(leaf)
loadstring("(...).leaf()")({ leaf = leaf })
loadstring("(...).leaf() -- " .. ("long "):rep(20))({ leaf = leaf })
loadstring(string.dump(loadstring("(...).leaf()"), true), "=stripped")({ leaf = leaf })

-- Runs a function as a coroutine, which yields once.
local function resume(body)
    local outer = resumers
    local go = coroutine.wrap(function()
        coroutine.yield()
        body()
    end)
    go()
    local frames = oracle.stack(1, outer)
    table.insert(frames, 1, { name = "go" })
    resumers, frames[2].line = frames, debug.getinfo(1, "l").currentline + 1
    go()
    resumers = outer
end

resume(visit)
resume(function()
    pcall(resume, visit)
end)
