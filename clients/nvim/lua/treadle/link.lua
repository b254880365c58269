-- The connection to the daemon: Neovim's own LSP client on `treadle stdio`, kept alive.

local changes = require("treadle.changes")
local documents = require("treadle.documents")

local RETRY_MS = { 200, 500, 1000, 2000, 5000 }
local STABLE_MS = 10000
local NO_START = "The daemon did not start. Run `treadle doctor` to see why."

local M = {
  --- "off", "connecting" or "on".
  state = "off",
  --- What the rest of the plugin adds: handlers of events, and of code actions' commands.
  handlers = { ["workspace/applyEdit"] = documents.apply },
  commands = {},
  on_change = function() end,
}

local client ---@type vim.lsp.Client?
local waiting = {} ---@type table<function, true> Each gets an error or nil, and a result.
local failures, connected_at = 0, nil

function M.cmd()
  return vim.list_extend(vim.deepcopy((vim.g.treadle or {}).cmd or { "treadle" }), { "stdio" })
end

function M.say(message, level)
  vim.notify("treadle: " .. message, level or vim.log.levels.INFO)
end

local function become(state, fault)
  M.state = state
  local woken = vim.tbl_keys(waiting)
  M.on_change()
  for _, wake in ipairs(woken) do
    wake(fault)
  end
end

--- The relay exits with 0 when the daemon was stopped on purpose.
local function lost(status)
  client = nil
  if vim.v.exiting ~= vim.NIL then
    return
  end
  local was_on = M.state == "on"
  failures = was_on and vim.uv.now() - connected_at > STABLE_MS and 1 or failures + 1
  become("off", was_on and "The daemon stopped before it answered." or NO_START)
  if was_on and status == 0 then
    M.say("The daemon was stopped. :Treadle starts it again.")
  elseif connected_at and RETRY_MS[failures] then
    if was_on then
      M.say("The daemon stopped. Reconnecting.", vim.log.levels.WARN)
    end
    vim.defer_fn(M.start_if_installed, RETRY_MS[failures])
  else
    M.say(NO_START .. " :Treadle tries again.", vim.log.levels.ERROR)
  end
end

--- Neovim is told of a clean exit, or it would add words of its own and a prompt to press Enter.
local function spawn(dispatchers)
  local function on_exit(status, signal)
    dispatchers.on_exit(0, 0)
    vim.schedule(function()
      lost(status + signal)
    end)
  end
  return vim.lsp.rpc.start(M.cmd(), vim.tbl_extend("force", dispatchers, { on_exit = on_exit }))
end

local function start()
  if M.state ~= "off" then
    return
  end
  M.state = "connecting"
  vim.lsp.start({
    name = "treadle",
    cmd = spawn,
    root_dir = vim.fn.getcwd(),
    init_options = { ownUi = true },
    capabilities = { workspace = { workspaceEdit = { documentChanges = true } } },
    handlers = M.handlers,
    commands = M.commands,
    on_init = function(started)
      client, connected_at = started, vim.uv.now()
      documents.share(started)
      become("on")
    end,
  }, {
    attach = false,
    reuse_client = function()
      return false
    end,
  })
end

--- Nil, or why the daemon can't be started.
function M.missing()
  if vim.fn.executable(M.cmd()[1]) == 0 then
    return ("`%s` was not found. Install it, or see :help treadle-settings."):format(M.cmd()[1])
  end
end

function M.start_if_installed()
  if not M.missing() then
    start()
  end
end

--- Inside a task: pass `begin` a callback, and wait for it or for the connection to change.
local function await(begin)
  local task = coroutine.running()
  local function wake(fault, result)
    if waiting[wake] then
      waiting[wake] = nil
      assert(coroutine.resume(task, fault, result))
    end
  end
  waiting[wake] = true
  begin(wake)
  local fault, result = coroutine.yield()
  return fault and error(fault, 0) or result
end

--- Inside a task.
function M.connect()
  if M.state ~= "on" then
    local missing = M.missing()
    if missing then
      error(missing, 0)
    end
    await(start)
  end
end

--- Inside a task: the result, or an error with the daemon's words.
function M.request(method, params)
  M.connect()
  changes.flush()
  return await(function(wake)
    assert(client):request(method, params or vim.empty_dict(), function(fault, result)
      wake(fault and fault.message, result)
    end)
  end)
end

--- Run `work` as a task, and show its error if it has one.
function M.task(work, ...)
  coroutine.wrap(function(...)
    local ok, fault = pcall(work, ...)
    if not ok then
      M.say(tostring(fault), vim.log.levels.ERROR)
    end
  end)(...)
end

return M
