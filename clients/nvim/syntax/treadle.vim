" A little Markdown. Each rule looks at one line, so a long reply costs no more than a short one.

syntax match treadleHeading /^#\{1,6} .*/
syntax match treadleCode /`[^`]\+`/
syntax match treadleBold /\*\*[^*]\+\*\*/
syntax match treadleFence /^\s*```.*/
syntax sync minlines=0 maxlines=0

highlight default link treadleHeading Title
highlight default link treadleCode String
highlight default link treadleFence Comment
highlight default treadleBold cterm=bold gui=bold
