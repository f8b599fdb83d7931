-- A stack as debug.getinfo() has it, with the names that debug.traceback() would give.
local funcinfo = require("jit.util").funcinfo
local oracle = {}

local function describe(info)
    local file = info.what ~= "C" and (info.source:match("^[@=](.*)") or info.short_src) or nil
    local id = funcinfo(info.func).ffid
    local name = info.name
        or info.what == "main" and "main chunk"
        or file and ("<%s:%d>"):format(file:match("[^/]*$"), info.linedefined)
        or id and ("[builtin#%d]"):format(id)
        or "[C]"
    local line = info.currentline > 0 and info.currentline or nil
    return { name = name, file = file, line = line, first = info.linedefined, last = info.lastlinedefined }
end

-- From a level of the caller's, and then on through the frames `outer`.
function oracle.stack(level, outer)
    local frames = {}
    for at = level + 1, math.huge do
        local info = debug.getinfo(at, "Snlf")
        if not info then
            break
        end
        frames[#frames + 1] = describe(info)
    end
    for _, frame in ipairs(outer or {}) do
        frames[#frames + 1] = frame
    end
    return frames
end

function oracle.json(frames)
    local parts = {}
    for i, frame in ipairs(frames) do
        local file = frame.file and ("%q"):format(frame.file) or "null"
        parts[i] = ("[%q, %s, %s]"):format(frame.name, file, frame.line or "null")
    end
    return "[" .. table.concat(parts, ", ") .. "]"
end

return oracle
