-- wrk's part in bench/query-server. Arguments: first tenant, last tenant, pause in ms, SQL.

local first, last, pause, sql
local threads = {}

function setup(thread) table.insert(threads, thread) end

function init(arguments)
  first, last, pause, sql = tonumber(arguments[1]), tonumber(arguments[2]), tonumber(arguments[3]), arguments[4]
  whole, partial, refused = 0, 0, 0
end

function request() return wrk.format("POST", "/databases/demo-" .. math.random(first, last), {}, sql) end

function delay() return pause end

function response(status, _, body)
  if status == 200 and body:find('"partial":false', 1, true) then
    whole = whole + 1
  elseif status == 200 or body:find("time was up", 1, true) then
    partial = partial + 1
  else
    refused = refused + 1
  end
end

function done(_, latency)
  local own = threads[1]
  print("figures", own:get("whole"), own:get("partial"), own:get("refused"), latency:percentile(99))
end
