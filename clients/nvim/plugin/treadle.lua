-- The :Treadle command, and the first connection.

if vim.g.loaded_treadle then
  return
end
vim.g.loaded_treadle = true

if vim.fn.has("nvim-0.12") == 0 then
  vim.notify("treadle needs Neovim 0.12 or later.", vim.log.levels.ERROR)
  return
end

vim.api.nvim_create_user_command("Treadle", function(typed)
  require("treadle").command(typed)
end, {
  desc = "Talk to the treadle coding agent",
  nargs = "*",
  range = true,
  complete = function(lead, line)
    return require("treadle").complete(lead, line)
  end,
})

-- Connected from the start, so that runs from a terminal see unsaved text too.
vim.schedule(function()
  if (vim.g.treadle or {}).autostart ~= false then
    require("treadle").start()
  end
end)
