-- What a user can do: the subcommands of :Treadle, and the text for status lines.

local link = require("treadle.link")
local panel = require("treadle.panel")
local session = require("treadle.session")
local transcript = require("treadle.transcript")
local words = require("treadle.words")

local api = vim.api

local M = {}

--- Each runs as a task, with the rest of the command line and the selection, if any.
local commands = {}
--- The selections that go with the next prompt.
local attached = {}

local function selection(first, last)
  local text = table.concat(api.nvim_buf_get_lines(0, first - 1, last, true), "\n")
  local uri = api.nvim_buf_get_name(0) == "" and "untitled:buffer" or vim.uri_from_bufnr(0)
  local resource = { uri = ("%s#L%d-L%d"):format(uri, first, last), text = text }
  return { type = "resource", resource = resource }
end

local function choose(items, prompt, format)
  local task, picked = coroutine.running(), nil
  vim.ui.select(
    items,
    { prompt = prompt, format_item = format },
    vim.schedule_wrap(function(item)
      picked = item
      assert(coroutine.resume(task))
    end)
  )
  coroutine.yield()
  return picked
end

local function question()
  session.resume()
  return session.questions[1] or error("No question is waiting.", 0)
end

local function answer(decision, message)
  local id = question().permissionId
  session.request(
    "permission/answer",
    { permissionId = id, decision = decision, message = message }
  )
end

local function need_session()
  session.resume()
  return session.id or error("There is no session yet.", 0)
end

function commands.open(_, selected)
  attached[#attached + 1] = selected
  panel.open(true)
  session.resume()
end

function commands.close()
  attached = {}
  panel.close()
end

--- During a run, it steers.
function commands.ask(text, selected)
  if text == "" then
    return commands.open(text, selected)
  end
  panel.open(false)
  local prompt = vim.list_extend({ { type = "text", text = text } }, attached)
  prompt[#prompt + 1] = selected
  session.ensure()
  if session.running and pcall(session.request, "run/steer", { prompt = prompt }) then
    transcript.add("Steering: the model reads it after this step.", "TreadleDim", true)
  else
    session.request("run/start", { prompt = prompt })
  end
  attached = {}
end

function commands.allow()
  answer("allow-once")
end

function commands.always()
  answer("allow-always")
end

function commands.deny(message)
  answer("deny", message ~= "" and message or nil)
end

function commands.proceed()
  session.resume()
  session.request("run/proceed", { seq = session.gate or error("No run is paused.", 0) })
end

function commands.diff()
  local asked = question()
  local change = (asked.changes or {})[1] or error("This question changes no file.", 0)
  vim.cmd.stopinsert()
  panel.show_diff(asked.permissionId, change, words.given(change.oldText) or "")
end

--- What the prompt holds. While a question waits, that is its answer.
function commands.send()
  local text = panel.take()
  local short = ({ y = "allow", yes = "allow", a = "always", n = "deny", no = "deny", d = "diff" })[text:lower()]
  if session.questions[1] and short then
    return commands[short]("")
  elseif session.gate and (short == "allow" or short == "deny") then
    return commands[short == "allow" and "proceed" or "cancel"]()
  elseif text ~= "" then
    local sent, fault = pcall(session.questions[1] and commands.deny or commands.ask, text)
    if not sent then
      panel.restore(text)
      error(fault, 0)
    end
  end
end

function commands.cancel()
  link.request("run/cancel", { sessionId = need_session() })
end

function commands.undo()
  need_session()
  panel.open(false)
  local rewound = session.request("session/rewind")
  if not rewound.done then
    local files = words.one_line(table.concat(rewound.conflicts, ", "))
    local prompt = ("Changed by a command, or since the run: %s."):format(files)
    if choose({ "Leave everything", "Undo anyway" }, prompt) == "Undo anyway" then
      local kept = session.request("session/rewind", { force = true }).kept
      return kept and link.say("What was overwritten is kept in " .. kept)
    end
  end
end

function commands.new()
  panel.open(true)
  session.switch(nil)
end

function commands.sessions()
  local listed = link.request("session/list", { cwd = vim.fn.getcwd(), limit = 100 }).sessions
  if #listed == 0 then
    error("This folder has no sessions yet.", 0)
  end
  local picked = choose(listed, "Session", function(each)
    local title = each.title == "" and "(no prompt yet)" or words.one_line(each.title)
    return ("%s · %s · %s"):format(title, each.state, each.updatedAt:sub(1, 10))
  end)
  if picked then
    panel.open(false)
    session.switch(picked.sessionId)
  end
end

function commands.model(name)
  if name == "" then
    local models = session.request("models/list").models
    local picked = choose(models, "Model", function(each)
      return each.id .. (each.ready and "" or " (needs a key)")
    end)
    name = picked and picked.id
  end
  return name and session.request("session/configure", { model = name })
end

function commands.mode(name)
  name = name ~= "" and name or choose({ "standard", "restrictive", "yolo" }, "Mode")
  return name and session.request("session/configure", { mode = name })
end

--- A code action's command, run in the panel's session.
local function act(command)
  link.task(function()
    panel.open(false)
    local order = vim.tbl_extend("force", command.arguments[1], { sessionId = session.ensure() })
    link.request("workspace/executeCommand", { command = command.command, arguments = { order } })
  end)
end

for _, name in ipairs({ "treadle.fix", "treadle.explain", "treadle.implement" }) do
  link.commands[name] = act
end

M.start = link.start_if_installed

function M.command(typed)
  local name, rest = typed.args:match("^(%S*)%s*(.*)$")
  local command = commands[name == "" and "open" or name]
  if not command then
    return link.say(
      ("No such subcommand. Try :Treadle ask %s"):format(typed.args),
      vim.log.levels.ERROR
    )
  elseif rest ~= "" and not vim.list_contains({ "ask", "deny", "model", "mode" }, name) then
    return link.say(
      ("`%s` takes no text. Try :Treadle ask %s"):format(name, typed.args),
      vim.log.levels.ERROR
    )
  end
  link.task(command, rest, typed.range > 0 and selection(typed.line1, typed.line2) or nil)
end

function M.complete(lead, line)
  local names = line:find("Treadle%s+%S+%s") and {} or vim.tbl_keys(commands)
  table.sort(names)
  return vim.tbl_filter(function(name)
    return vim.startswith(name, lead)
  end, names)
end

--- State, hint, cost, mode and model, for any status line.
M.status = session.status

--- What the prompt's keys do now.
function M.keys()
  local asked = session.questions[1]
  if asked then
    return "y allow · a always · n deny"
      .. (asked.changes and " · d diff" or "")
      .. " · then Enter"
  elseif session.gate then
    return "y proceed · n cancel · then Enter"
  end
  local with = #attached == 0 and ""
    or (" with %d selection%s"):format(#attached, #attached > 1 and "s" or "")
  return session.running and "Enter steers" .. with .. " · Esc Ctrl-C cancels"
    or "Enter sends" .. with .. " · Ctrl-J new line · Esc q closes"
end

api.nvim_create_autocmd("User", {
  group = api.nvim_create_augroup("treadle.panel", {}),
  pattern = "TreadleStatus",
  callback = function()
    panel.close_diff((session.questions[1] or {}).permissionId)
  end,
})

return M
