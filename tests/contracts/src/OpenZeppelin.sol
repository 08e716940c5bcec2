// SPDX-License-Identifier: Apache-2.0
pragma solidity ^0.8.30;

import {Ownable} from "@openzeppelin/contracts/access/Ownable.sol";
import {Initializable} from "@openzeppelin/contracts/proxy/utils/Initializable.sol";
import {UUPSUpgradeable} from "@openzeppelin/contracts/proxy/utils/UUPSUpgradeable.sol";
import {ERC20} from "@openzeppelin/contracts/token/ERC20/ERC20.sol";
import {ERC721} from "@openzeppelin/contracts/token/ERC721/ERC721.sol";

contract Token is ERC20("Token", "TOK") {
    constructor(uint256 supply) {
        _mint(msg.sender, supply);
    }
}

contract Collectible is ERC721("Collectible", "COL"), Ownable(msg.sender) {
    function mint(address to, uint256 id) external onlyOwner {
        _safeMint(to, id);
    }
}

contract Box is Initializable, UUPSUpgradeable {
    address public owner;
    uint256 public value;

    function initialize(address first) external initializer {
        owner = first;
    }

    function store(uint256 next) external {
        value = next;
    }

    function _authorizeUpgrade(address) internal view override {
        require(msg.sender == owner, "not the owner");
    }
}

contract DoublingBox is Box {
    function double() external {
        value *= 2;
    }
}
