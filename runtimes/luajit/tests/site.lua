-- A small shop for nginx: it routes by a pattern, caches in two levels, and answers in JSON or HTML.
local json = require("cjson")
local recent = require("resty.lrucache").new(200)
local shared = ngx.shared.products
local site = {}

local function make_product(id)
    local product = { id = id, name = "product " .. id, price = id * 37 % 1000, tags = {} }
    for i = 1, 8 do
        product.tags[i] = ngx.md5(id .. ":" .. i):sub(1, 6)
    end
    return product
end

local function find_product(id)
    local product = recent:get(id)
    if not product then
        local text = shared:get(id)
        product = text and json.decode(text) or make_product(id)
        shared:set(id, text or json.encode(product), 1)
        recent:set(id, product)
    end
    return product
end

local function by_price(a, b)
    return a.price < b.price
end

local function search(count)
    local found = {}
    for i = 1, count do
        found[i] = find_product(math.random(400))
    end
    table.sort(found, by_price)
    return found
end

local ENTITIES = { ["<"] = "&lt;", ["&"] = "&amp;" }

local function escape(text)
    return (text:gsub("[<&]", ENTITIES))
end

local function render(products)
    local rows = {}
    for i, product in ipairs(products) do
        local tags = table.concat(product.tags, ", ")
        rows[i] = ("<tr><td>%s<td>%.2f<td>%s"):format(escape(product.name), product.price / 100, escape(tags))
    end
    return rows
end

local function checksum(text)
    local sum = 0
    for i = 1, #text do
        sum = (sum * 31 + text:byte(i)) % 65521
    end
    return sum
end

function site.handle()
    local route = ngx.re.match(ngx.var.uri, [[^/(\w+)/(\d+)$]], "jo")
    local agent = ngx.req.get_headers()["user-agent"] or ""
    local products = search(tonumber(route[2]))
    local body = math.random(2) == 1 and json.encode(products) or table.concat(render(products))
    ngx.header.etag = checksum(agent .. body)
    ngx.print(body)
end

return site
